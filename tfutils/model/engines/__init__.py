"""What runs a model: machine code of our own or TensorFlow, and the choice between them."""
