#!/bin/bash
#PBS -l select=2:ncpus=2
#PBS -l place=scatter
#PBS -l walltime=00:10:00
#PBS -j oe

# PBS starts a job in the home folder, with a PATH of its own.
cd "$PBS_O_WORKDIR" || exit
PATH=$PBS_O_PATH:$PATH

blockyard run sweep.yaml
