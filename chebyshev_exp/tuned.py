"""The polynomial against the small network, where the protocol itself tunes both: `replab run tuned`."""

from chebyshev_exp.fair import FairStudy


class TunedStudy(FairStudy):
    name = "tuned"
