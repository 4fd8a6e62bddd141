{{- /*
Added by crdsplit. Its path makes Helm run it before upstream's templates. One of
those could list what the split added, so that is hidden until the last template.
*/}}
{{- template "crdsplit.enter" . }}
{{- $state := get . "crdsplit.state" }}
[[- if and .HidesSubcharts .HasTemplates ]]
{{- $_ := set $state "subcharts" (omit .Subcharts) }}
[[- end ]]
{{- range $host := $state.plan.hosts }}
[[- if .HidesValues ]]
  {{- $values := $.Values }}
  {{- range $host.path }}
    {{- $below := get $values . }}
    {{- $values = ternary $below dict (kindIs "map" $below) }}
  {{- end }}
  {{- template "crdsplit.hide" dict "state" $state "from" $values "keys" $host.added }}
[[- end ]]
[[- if or .HidesSubcharts .HidesDependencies ]]
  {{- $scope := $ }}
  {{- range $host.path }}
    {{- $scope = and $scope (get $scope.Subcharts .) }}
  {{- end }}
  {{- if $scope }}
[[- if .HidesSubcharts ]]
    {{- template "crdsplit.hide" dict "state" $state "from" $scope.Subcharts "keys" $host.added }}
[[- end ]]
[[- if .HidesDependencies ]]
    {{- $declared := $host.declared | default dict }}
    {{- $dependencies := list }}
    {{- range $entry := $scope.Chart.Dependencies }}
      {{- with $repository := get $declared .Name }}
        {{- $entry = dict "Name" $entry.Name "Version" $entry.Version "Repository" $repository "Alias" $entry.Alias "Condition" $entry.Condition "Tags" $entry.Tags "Enabled" $entry.Enabled "ImportValues" $entry.ImportValues }}
      {{- end }}
      {{- if hasKey $declared .Name }}
        {{- $dependencies = append $dependencies $entry }}
      {{- end }}
    {{- end }}
    {{- /* In Helm 3, .Chart is no dict, so it can only be replaced. */}}
    {{- with $scope.Chart }}
      {{- $chart := dict "Dependencies" $dependencies "IsRoot" .IsRoot "Name" .Name "Version" .Version "AppVersion" .AppVersion "APIVersion" .APIVersion "KubeVersion" .KubeVersion "Type" .Type "Description" .Description "Home" .Home "Icon" .Icon "Sources" .Sources "Keywords" .Keywords "Maintainers" .Maintainers "Annotations" .Annotations "Deprecated" .Deprecated "Condition" .Condition "Tags" .Tags }}
      {{- $_ := set $scope "Chart" $chart }}
    {{- end }}
[[- end ]]
  {{- end }}
[[- end ]]
{{- end }}
[[- if or .HidesValues .HidesSubcharts ]]

{{- /* Takes the keys that match .keys out of the dict .from, and notes them in .state. */}}
{{- define "crdsplit.hide" }}
  {{- range $key := keys .from }}
    {{- if regexMatch $.keys $key }}
      {{- $entry := dict "from" $.from "key" $key "value" (get $.from $key) }}
      {{- $_ := set $.state "hidden" (append ($.state.hidden | default list) $entry) }}
      {{- $_ = unset $.from $key }}
    {{- end }}
  {{- end }}
{{- end }}
[[- end ]]
