# DHA on the long schedule (the rows marked † in Table 1a, and all of Tables 1b and 2).
base: dha
steps: 150000
adapt: {least_squares: true}
validate_every: 5000
