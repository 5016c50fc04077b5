"""The Dyck-1 study: LoopDeepNorm p=.5 against p=0 in a looped transformer."""
