"""Is it the polynomial, or the selection? The same units and config groups, under a protocol of their own."""

from chebyshev_exp.study import ChebyshevStudy
from replab.packaged import Study


class FairStudy(ChebyshevStudy):
    name = "fair"
    # The paper's arms, tables and figures are not this study's.
    arm_of = Study.arm_of  # type: ignore[assignment]
    analyse = Study.analyse
