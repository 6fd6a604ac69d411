"""EDA-PSeg: open-set adaptation from pinhole images to panoramas. The unknown class is the last."""
