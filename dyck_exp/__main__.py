from dyck_exp.study import DyckStudy
from replab.launchers.app import main

if __name__ == "__main__":
    main(DyckStudy())
