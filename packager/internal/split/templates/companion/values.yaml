# These values stand at the top when this chart is a release of its own, and
# under "[[ .Companion ]]:" in the values of its parent.

[[ include "both/switch-values.yaml" . ]]
# The rest is for a release of its own.

# The names of CRDs to leave out, such as one that the cluster's provider owns.
exclude: []

# true adopts a CRD even where that drops a served version or a field, or
# changes its conversion webhook, and upgrades one that another tool has edited.
overwrite: false

# The parent's release, to which webhook and certificate names in the CRDs refer.
parent:
  # Default: this release's name, less "-crds".
  releaseName: ""
  # Default: this release's namespace.
  namespace: ""
  # The parent's values that choose or shape the CRDs.
  # values: {}
[[- if .Random ]]

# The webhook's CA certificate in base64, where the parent generates one.
caBundle: ""
[[- end ]]
[[- if .HasOnlyOnce ]]

# Leave these as they are: they turn off the copies in crds/ unless installOnce is true.
internal:
  never: false
tags:
  crdsplit-never: false
[[- end ]]
