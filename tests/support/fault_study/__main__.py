from fault_study import FaultStudy
from replab.packaged import main

main(FaultStudy())
