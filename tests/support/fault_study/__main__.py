from fault_study import FaultStudy
from launchers.app import main

main(FaultStudy())
