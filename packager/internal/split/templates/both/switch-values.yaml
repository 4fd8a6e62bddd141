# false leaves out every CRD, and nothing else.
[[- range .SwitchCaveats ]]
[[ comment . ]]
[[- end ]]
# enabled: false

# Unset, each CRD arrives as it does upstream, or as a template in a release of
# its own. true: from crds/, before all else and owned by no release.
# false: as a template, so that helm upgrade upgrades it.
# installOnce: true

# false leaves out one API group.
[[- if .TurnsOffAlone ]]
groups:
  # Leave this as it is: other subcharts deliver the crds/ of upstream's subcharts.
  alone: false
[[- else ]]
groups: {}
[[- end ]]
[[- range .GroupKeys ]]
  # [[ . ]]: false
[[- end ]]
[[- if .HasTemplates ]]

# On upgrade, the guard checks that no switch deletes a CRD. false skips it,
# for someone who may not read CRDs.
guard: true
[[- end ]]

# Added to each templated CRD.
annotations: {}
labels: {}
