from bandit_study.study import BanditStudy
from replab.packaged import main

main(BanditStudy())
