"""What the tests share: videos made on the spot, and ways to run vcl."""
