"""DHA: Discover the target's latent domains, Hallucinate them in the source, Adapt to each."""
