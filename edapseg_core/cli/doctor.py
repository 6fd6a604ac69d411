import typer

from edapseg_core.cli.options import Camera, Model, Size


def doctor(model: Model = "fast", camera: Camera = "auto", size: Size = "1920x960") -> None:
    """Check the installation, and build the engine for frames of --size ahead of time."""
    from edapseg_core.cli import checks

    findings = [checks.numpy_suits_ros(), checks.ros(), *checks.colcon_scripts(), checks.training()]
    problems = False
    for finding in (*findings, *checks.backends(model, camera, size)):
        print(f"{finding.level:8}{finding.text}")
        problems |= finding.level == "problem"
    raise typer.Exit(problems)
