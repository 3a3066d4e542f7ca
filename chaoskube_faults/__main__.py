from chaoskube_faults._cli import main

main(prog_name="chaoskube-faults")
