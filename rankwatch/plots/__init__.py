"""Line plots, as the terminal and the exports share them."""
