"""`tf.train.SequenceExample`, without TensorFlow.

    Episode -> encoder -> wire format -> text_printer -> text
    Episode <- decoder <- wire format <- text_parser  <- text

Text goes by way of the wire format, so what a list means is decided in one place.
"""
