from chebyshev_exp.study import ChebyshevStudy
from replab.launchers.app import main

if __name__ == "__main__":
    main(ChebyshevStudy())
