from chebyshev_exp.fair import FairStudy
from replab.packaged import main

if __name__ == "__main__":
    main(FairStudy())
