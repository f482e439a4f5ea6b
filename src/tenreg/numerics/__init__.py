"""Array helpers and small numerical routines that know nothing about regression."""
