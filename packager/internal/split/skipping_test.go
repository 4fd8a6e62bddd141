package split

import (
	"testing"
	"text/template"
)

func TestRouteTpl(t *testing.T) {
	for source, want := range map[string]string{
		`{{tpl .a .}}`:                     `{{list .a . | include "h"}}`,
		`{{- tpl .a $ -}}`:                 `{{- list .a $ | include "h" -}}`,
		`{{ tpl (.Get ")|") . | trim }}`:   `{{ list (.Get ")|") .  | include "h"| trim }}`,
		`{{ if (tpl (tpl .a .) .) }}`:      `{{ if (list (list .a . | include "h") . | include "h") }}`,
		`{{ . | tpl .a }}`:                 `{{ . | list .a  | include "h"}}`,
		`tpl {{ .tpl " tpl " $tpl }} tpl `: `tpl {{ .tpl " tpl " $tpl }} tpl `,
		`{{/* tpl .a . */}}`:               `{{/* tpl .a . */}}`,
	} {
		if got := routeTpl(source, "h"); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

// FuzzRouteTpl holds a template that parses to parse after the edit too.
func FuzzRouteTpl(f *testing.F) {
	f.Add(`{{- $a := tpl (tpl "|" .) $ | tpl ")" -}}`)
	none := func(...any) string { return "" }
	functions := template.FuncMap{"tpl": none, "list": none, "include": none}
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := template.New("").Funcs(functions).Parse(source); err != nil {
			t.Skip()
		}
		if _, err := template.New("").Funcs(functions).Parse(routeTpl(source, "h")); err != nil {
			t.Error(err)
		}
	})
}
