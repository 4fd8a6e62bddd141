{{- /*
Added by crdsplit. Its path makes Helm run it before every other template. One of
those could list what the split added, so that is hidden from them.
*/}}
{{- template "crdsplit.enter" . }}
{{- $state := get . "crdsplit.state" }}
[[- if .HidesValues ]]
{{- $_ := set $state "hiddenFrom" .Values }}
{{- $_ = set $state "hidden" dict }}
{{- range $key := keys .Values }}
  {{- if regexMatch $state.plan.addedValues $key }}
    {{- $_ = set $state.hidden $key (get $.Values $key) }}
    {{- $_ = unset $.Values $key }}
  {{- end }}
{{- end }}
[[- end ]]
[[- if .HidesSubcharts ]]
{{- $subcharts := dict }}
{{- range $name, $subchart := .Subcharts }}
  {{- if not (regexMatch $state.plan.addedValues $name) }}
    {{- $_ := set $subcharts $name $subchart }}
  {{- end }}
{{- end }}
{{- $_ := set . "Subcharts" $subcharts }}
[[- end ]]
[[- if .HidesDependencies ]]
{{- $dependencies := list }}
{{- range .Chart.Dependencies }}
  {{- $entry := . }}
  {{- with $repository := get ($state.plan.repositories | default dict) .Name }}
    {{- $entry = dict "Name" $entry.Name "Version" $entry.Version "Repository" $repository "Alias" $entry.Alias "Condition" $entry.Condition "Tags" $entry.Tags "Enabled" $entry.Enabled "ImportValues" $entry.ImportValues }}
  {{- end }}
  {{- if not (regexMatch $state.plan.addedValues .Name) }}
    {{- $dependencies = append $dependencies $entry }}
  {{- end }}
{{- end }}
{{- /* In Helm 3, .Chart is no dict, so it can only be replaced. */}}
{{- with .Chart }}
  {{- $chart := dict "Dependencies" $dependencies "IsRoot" .IsRoot "Name" .Name "Version" .Version "AppVersion" .AppVersion "APIVersion" .APIVersion "KubeVersion" .KubeVersion "Type" .Type "Description" .Description "Home" .Home "Icon" .Icon "Sources" .Sources "Keywords" .Keywords "Maintainers" .Maintainers "Annotations" .Annotations "Deprecated" .Deprecated "Condition" .Condition "Tags" .Tags }}
  {{- $_ := set $ "Chart" $chart }}
{{- end }}
[[- end ]]
