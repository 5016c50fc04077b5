import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first, where a user's own `analysis` package would hide ours.
    sys.path.append(sys.path.pop(0))

    from chebyshev_exp.study import ChebyshevStudy
    from launchers.app import main

    main(ChebyshevStudy())
