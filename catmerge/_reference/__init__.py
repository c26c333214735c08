"""The reference model: every level stands alone, with its effect partly pooled by empirical Bayes.

It is our best estimate of what each level really does. The default criterion looks for a simple model
close to it, and adjusted errors measure how far from it that model ended.
"""
