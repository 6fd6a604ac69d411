import time
from typing import Annotated

import typer

from edapseg_core.cli.options import Backend, Camera, Model, Size, street_frames


def bench(
    model: Model = "fast",
    camera: Camera = "auto",
    backend: Backend = "auto",
    size: Size = "1920x960",
    seconds: Annotated[float, typer.Option(min=0, help="How long to measure.")] = 3,
    threads: Annotated[int | None, typer.Option(min=1, help="For the CPU backends.")] = None,
) -> None:
    """Time a frame to full-size semantic and unknown masks on this machine."""
    import numpy as np

    from edapseg_core.runtime import Segmenter

    segmenter = Segmenter(model, camera, backend, threads=threads)
    frames, info = street_frames(segmenter, size), segmenter.model.info
    height, width = segmenter(frames).view.input_shape
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        result = segmenter(frames)
        _ = result.semantic, result.unknown
        times.append(time.perf_counter() - start)
    median, slow = 1000 * np.percentile(times, [50, 99])
    print(f"Model    {info.parameters / 1e6:.2f} M parameters, {info.macs / 1e9:.1f} GMACs a band")
    print(f"Backend  {segmenter.backend}, input {width}x{height}")
    print(
        f"Frame    {size}: median {median:.1f} ms, 99th percentile {slow:.1f} ms, "
        f"{1000 / median:.1f} a second"
    )
