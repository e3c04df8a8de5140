"""Records what a Dataset does to its images, so that the daemon can make the pixels.

Joining PyTorch's loader   iterators (in the trainer), fetcher and recorder (in a worker)
Hooking the libraries      hooks, which imports pillow_hooks, torchvision_hooks, transformers_hooks
Recording                  lazy (Pillow's calls), compose and conversions (the steps to a tensor)
Reaching the daemon        connection, buffers
Delivering a batch         stacking, transport
Telling feedctl            counts, call_sites, monitor
"""
