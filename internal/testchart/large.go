package testchart

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Large returns a chart with many CRDs, half in crds/ and half templated, each
// with a schema of about the given size.
func Large(crds, bytesEach int) Files {
	files := Files{
		"Chart.yaml": Metadata("large"), "values.yaml": "installCRDs: true\n",
		"templates/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n",
	}
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // meant to repeat
	words := strings.Fields("the a of to name field value object list must be set when is not used for each " +
		"resource selector label pod volume")
	for i := range crds {
		var text strings.Builder
		text.WriteString(CRD(fmt.Sprintf("things%d.g%d.example.com", i, i%10), "labels:", "  app: APP"))
		text.WriteString("        properties:\n")
		for field := 0; text.Len() < bytesEach; field++ {
			fmt.Fprintf(&text, "          field%d:\n            type: string\n", field)
			text.WriteString("            description: |-\n             ")
			for range 20 {
				text.WriteString(" " + words[random.IntN(len(words))])
			}
			text.WriteString("\n")
		}
		if i%20 < 10 {
			files[fmt.Sprintf("crds/%d.yaml", i)] = text.String()
		} else {
			templated := strings.Replace(text.String(), "APP", "{{ .Release.Name }}", 1)
			files[fmt.Sprintf("templates/%d.yaml", i)] = "{{- if .Values.installCRDs }}\n" + templated + "{{- end }}\n"
		}
	}
	return files
}
