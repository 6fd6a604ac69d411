"""Images, message payloads, videos, bags, overlays and the rendered street."""
