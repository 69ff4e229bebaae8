"""The terminal driver: input decoding, flow control and screen output."""
