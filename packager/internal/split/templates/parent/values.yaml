
# Added by crdsplit: the CRDs are delivered by the [[ .Companion ]] subchart.
[[ .Companion ]]:
[[ include "both/switch-values.yaml" . | indent ]]
[[- if .CarriesByDefault ]]
  # Leave this as it is: it has crds/ delivered as upstream does.
  internal:
    vendored: true
[[ end -]]
