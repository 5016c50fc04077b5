# The Zoo's ARS on Pendulum, with the first observation normalised like the others.
defaults: [/zoo_schema@_here_, _self_]
name: zoo_ars_corrected
network: ars
