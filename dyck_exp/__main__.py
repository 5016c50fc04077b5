from dyck_exp.study import DyckStudy
from replab.packaged import main

if __name__ == "__main__":
    main(DyckStudy())
