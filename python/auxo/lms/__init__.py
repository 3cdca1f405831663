"""Growth references given as LMS tables: measurements to z-scores and back."""

from auxo.lms.reading import load_reference
from auxo.lms.reference import Reference
from auxo.lms.sexes import BOY, GIRL, SEX_WORDS, sex_codes

__all__ = ["BOY", "GIRL", "SEX_WORDS", "Reference", "load_reference", "sex_codes"]
