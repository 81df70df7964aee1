"""What OpenCV's DNN module can run. Each rule was measured on its published wheels."""
