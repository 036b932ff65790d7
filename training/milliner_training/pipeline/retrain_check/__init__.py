"""Why a newly trained model should not replace the live one. docs/store.md gives the rules."""
