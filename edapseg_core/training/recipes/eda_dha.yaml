# Both methods at once, from GTA5 to SynPASS's panoramas in all weathers: EDA-PSeg on hallucinated
# source crops, with its target crops drawn evenly from the discovered domains.
base: g2s
warm_up: {steps: 4000}
discover: {domains: null}
hallucinate: {}
