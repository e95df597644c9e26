"""The ways to fit a candidate: solving a head, minibatch steps, and remembering patches."""
