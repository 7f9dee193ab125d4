"""`hosts test`: measuring the links between hosts and their CPUs and disks, and naming those well below the rest."""
