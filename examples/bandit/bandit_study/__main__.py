from bandit_study.study import BanditStudy
from launchers.app import main

main(BanditStudy())
