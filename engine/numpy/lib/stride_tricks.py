"""Views with strides of one's own. One that reaches outside its memory raises when it is used."""

from numpy.lib import stride_tricks

from twinshade.numpy.views import viewing

__all__ = ["as_strided", "sliding_window_view"]

as_strided, sliding_window_view = viewing(stride_tricks.as_strided), viewing(stride_tricks.sliding_window_view)
