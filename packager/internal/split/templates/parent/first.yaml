{{- /*
Added by crdsplit. Its path makes Helm run it before upstream's templates. One of
those could list what the split added, so that is hidden from them.
*/}}
[[- if .ParentTakesPart ]]
{{- template "crdsplit.enter" . }}
[[- if and .HidesSubcharts .HasTemplates ]]
{{- $_ := set (get . "crdsplit.state") "subcharts" (pick .Subcharts "[[ .Companion ]]") }}
[[- end ]]
[[- end ]]
[[- if .HidesSubcharts ]]
{{- /* The context keeps only what was taken out of it, since a template may copy all of it. */}}
{{- $hidden := list }}
[[- end ]]
[[- if .HidesValues ]]
{{- if not .Chart.IsRoot }}
  {{- /* An umbrella chart must still see all of its values. Only Table gives their type to a copy. */}}
  {{- $_ := set .Values "crdsplit-copy" (omit .Values) }}
  {{- $copy := .Values.Table "crdsplit-copy" }}
  {{- $_ = set . "crdsplit.umbrellaValues" (unset .Values "crdsplit-copy") }}
  {{- $_ = set . "Values" $copy }}
{{- end }}
[[- end ]]
[[- range $host := .Hosts ]]
[[- $values := ".Values" ]]
[[- $scope := "$" ]]
[[- if .Path ]]
[[- $values = printf "(dig %s dict .Values.AsMap)" (quote .Path) ]]
[[- $scope = printf "(dig %s dict .Subcharts)" (quote .Route) ]]
[[- end ]]
[[- if $.HidesValues ]]
{{- template "crdsplit.hide" dict "from" [[ $values ]] "into" dict "keys" [[ printf "%q" .Added ]] }}
[[- end ]]
[[- if $.HidesSubcharts ]]
{{- with [[ $scope ]].Subcharts }}
  {{- $added := dict }}
  {{- template "crdsplit.hide" dict "from" . "into" $added "keys" [[ printf "%q" $host.Added ]] }}
  {{- $hidden = append $hidden (dict "path" (list[[ if .Path ]] [[ quote .Path ]][[ end ]]) "subcharts" $added) }}
{{- end }}
[[- end ]]
[[- if $.HidesDependencies ]]
{{- template "crdsplit.keepDeclared" dict "scope" [[ $scope ]] "declared" (dict [[ quote .Declared ]]) }}
[[- end ]]
[[- end ]]
[[- if .HidesSubcharts ]]
{{- $_ := set . "crdsplit.hidden" $hidden }}
[[- end ]]
[[- if or .HidesValues .HidesSubcharts ]]

{{- /* Moves the keys that match .keys from the dict .from to the dict .into. */}}
{{- define "crdsplit.hide" }}
  {{- range $key := keys .from }}
    {{- if regexMatch $.keys $key }}
      {{- $_ := set $.into $key (get $.from $key) }}
      {{- $_ = unset $.from $key }}
    {{- end }}
  {{- end }}
{{- end }}
[[- end ]]
[[- if .HidesDependencies ]]

{{- /*
Leaves in the .Chart of .scope only the dependencies that upstream .declared. That
has their names, each with its repository if the entry no longer names that.
*/}}
{{- define "crdsplit.keepDeclared" }}
  {{- /* In Helm 3, .Chart is no dict, so it can only be replaced. */}}
  {{- with .scope.Chart }}
    {{- $dependencies := list }}
    {{- range $entry := .Dependencies }}
      {{- with $repository := get $.declared .Name }}
        {{- $entry = dict "Name" $entry.Name "Version" $entry.Version "Repository" $repository "Alias" $entry.Alias "Condition" $entry.Condition "Tags" $entry.Tags "Enabled" $entry.Enabled "ImportValues" $entry.ImportValues }}
      {{- end }}
      {{- if hasKey $.declared .Name }}
        {{- $dependencies = append $dependencies $entry }}
      {{- end }}
    {{- end }}
    {{- $chart := dict "Dependencies" $dependencies "IsRoot" .IsRoot "Name" .Name "Version" .Version "AppVersion" .AppVersion "APIVersion" .APIVersion "KubeVersion" .KubeVersion "Type" .Type "Description" .Description "Home" .Home "Icon" .Icon "Sources" .Sources "Keywords" .Keywords "Maintainers" .Maintainers "Annotations" .Annotations "Deprecated" .Deprecated "Condition" .Condition "Tags" .Tags }}
    {{- $_ := set $.scope "Chart" $chart }}
  {{- end }}
{{- end }}
[[- end ]]
