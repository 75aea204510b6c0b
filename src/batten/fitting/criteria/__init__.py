"""Smoothness criteria on p-by-p matrices, with exact first and second derivatives (Wood 2011).

Between passes the deviance D is replaced by its quadratic model, and the change in X'WX by a term
that is linear in beta. At the point of expansion this surrogate has the true criterion's value and
gradient, so where it stops moving is the true optimum. For least squares it is exact everywhere.

The variables x are the m log smoothing parameters rho, the family's t free parameters theta, and
the log scale where the criterion has one. Below, S_j stands for exp(rho_j) times penalty j, S for
the whole penalty, and H for X'WX + S.
"""
