"""The search for shapes over a background of noise: propose, grow, select and refine."""
