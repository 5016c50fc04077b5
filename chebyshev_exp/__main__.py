from chebyshev_exp.study import ChebyshevStudy
from replab.packaged import main

if __name__ == "__main__":
    main(ChebyshevStudy(), preloads=True)
