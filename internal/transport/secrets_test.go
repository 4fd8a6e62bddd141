package transport_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/crdsplit/crdsplit/internal/transport"
)

func TestScrub(t *testing.T) {
	for text, want := range map[string]string{
		`GET "https://u:secret@host/a?sig=secret": no`: `GET "https://host/a": no`,
		"https://me@mail:secret@host/a":                "https://host/a",
		"https://me:sec/ret@host/a":                    "https://host/a",
		"https://me:12#secret@host/a":                  "https://host/a",
		"https://host:8443/a?by=me@mail&token=secret":  "https://...",
		"https://host/a?by=me@mail&token=secret":       "https://host/a",
		"https://host:8443/@team/charts":               "https://host:8443/@team/charts",
		"oci://host:5000/chart:1@sha256:00":            "oci://host:5000/chart:1@sha256:00",
		"red\x1b[31m\nnext":                            "red [31m next",
	} {
		if got := transport.Scrub(text); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCheckAddress(t *testing.T) {
	for address, valid := range map[string]bool{
		"https://me:secret@host:8443/a":    true,
		"https://host/a@b?by=me@mail":      true,
		"oci://host:5000/a:1@sha256:00":    true,
		"git+git@host:team/app.git//chart": true,
		"charts/app@2":                     true,
		"me:sec/ret@host":                  false,
		"https:/me:secret@host":            false,
		"https:///me:secret@host":          false,
		"me:secret@https://host":           false,
		"file://me:secret@host":            false,
		"https://me:12/secret@host":        false,
		"oci://me:s@c/ret@host/a":          false,
	} {
		if err := transport.CheckAddress(address); (err == nil) != valid {
			t.Errorf("CheckAddress(%q) = %v", address, err)
		}
	}
}

func TestRedact(t *testing.T) {
	for argument, want := range map[string]string{
		"https://me:secret@host/a":           "https://me:***@host/a",
		"--values=http:/me:se c/r@et@host/a": "--values=http:/me:***@host/a",
		"https://host/a?token=secret":        "https://host/a?***",
		"https://me:se?cret@host/a?b=secret": "https://me:***@host/a?***",
		"values?.yaml":                       "values?.yaml",
		"me:secret@host":                     "me:***@host",
		"oci://host:5000/a:1@sha256:00":      "oci://host:5000/a:1@sha256:00",
		"https://host/app@1.2.3":             "https://host/app@1.2.3",
	} {
		if got := transport.Redact(argument, []string{"package", argument}); got != want {
			t.Errorf("Redact(%q) = %q, want %q", argument, got, want)
		}
	}
}

// An address that passes the check and parses has its whole password where the parser hides it.
func FuzzPasswordStaysInTheLogin(f *testing.F) {
	for _, start := range []string{"", "12/", "?", "a@b/", "#", "%"} {
		f.Add(start)
	}
	f.Fuzz(func(t *testing.T, start string) {
		address := "https://me:" + start + "secret@host.example/a"
		parsed, err := url.Parse(address)
		if err != nil || transport.CheckAddress(address) != nil {
			return
		}
		parsed.User = nil
		if strings.Contains(parsed.String(), "secret") {
			t.Errorf("%q is shown as %s", address, parsed)
		}
	})
}
