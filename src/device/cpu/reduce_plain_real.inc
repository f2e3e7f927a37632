/* Defines COMBINE_REALS, which combines `count` numbers of type REAL from `b` into `a`. */
static void COMBINE_REALS(REAL *a, const REAL *b, size_t count, dtype_family family, tutti_op op)
{
    if (op == TUTTI_SUM || op == TUTTI_AVG) {
        for (size_t i = 0; i < count; i++)
            a[i] += b[i];
    } else if (op == TUTTI_PROD && family == FAMILY_COMPLEX) {
        for (size_t i = 0; i < count; i += 2) {
            /* Volatile, since GCC 12 fuses this pattern in spite of -ffp-contract=off. */
            volatile REAL ac = a[i] * b[i], bd = a[i + 1] * b[i + 1];
            volatile REAL ad = a[i] * b[i + 1], bc = a[i + 1] * b[i];
            a[i] = ac - bd;
            a[i + 1] = ad + bc;
        }
    } else if (op == TUTTI_PROD) {
        for (size_t i = 0; i < count; i++)
            a[i] *= b[i];
    } else {
        for (size_t i = 0; i < count; i++) {
            bool less = a[i] < b[i] || (a[i] == b[i] && signbit(a[i]));
            if (isnan(b[i]) || (!isnan(a[i]) && less != (op == TUTTI_MIN)))
                a[i] = b[i];
        }
    }
}

#undef REAL
#undef COMBINE_REALS
