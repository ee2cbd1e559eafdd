"""Events in long recordings and live video. Only describing a recording that is not cached needs torch."""
