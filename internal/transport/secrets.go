package transport

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

var (
	// urlInText matches a URL from the end of its scheme on.
	urlInText = regexp.MustCompile(`://[^\s"]*`)
	scheme    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	// schemeInText also matches a scheme that follows a flag's name, or has lost a slash.
	schemeInText = regexp.MustCompile(`^[^:]*:/+`)
	// harmlessAt matches an "@" that ends no login, since it starts a digest or a part of a path.
	harmlessAt = regexp.MustCompile(`@sha(256|384|512):|/@[^/.:@]+/`)
)

// beforeLastAt returns what would be the login of an address that has lost its
// scheme, if the password were allowed to hold any character.
func beforeLastAt(address string) (login string, ok bool) {
	masked := harmlessAt.ReplaceAllStringFunc(address, func(match string) string {
		return strings.ReplaceAll(match, "@", "_")
	})
	at := strings.LastIndex(masked, "@")
	if at < 0 {
		return "", false
	}
	return address[:at], true
}

// spillsOver reports whether a login has a password with a character that ends
// a URL's host, so that a parser would take the rest for a path or a query.
func spillsOver(login string) bool {
	end := strings.IndexAny(login, "/?#")
	return end >= 0 && strings.Contains(login[:end], ":")
}

// Scrub makes text one printable line whose URLs have no login and no query.
func Scrub(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, urlInText.ReplaceAllStringFunc(text, scrubURL))
}

func scrubURL(match string) string {
	address := strings.TrimPrefix(match, "://")
	login, ok := beforeLastAt(address)
	switch {
	case !ok:
	case spillsOver(login) && strings.Contains(login, "?"):
		// Either side of the "@" may be the secret one.
		return "://..."
	case spillsOver(login), !strings.ContainsAny(login, "/?#"):
		address = address[len(login+"@"):]
	}
	address, _, _ = strings.Cut(address, "?")
	return "://" + address
}

// CheckAddress refuses an address whose password would be read as a host or a
// path, since those are shown in full. Its error quotes nothing.
func CheckAddress(address string) error {
	prefix := scheme.FindString(address)
	isPath := prefix == "" || strings.HasSuffix(prefix, "file://")
	rest := address[len(prefix):]
	login, ok := beforeLastAt(strings.TrimPrefix(rest, filepath.VolumeName(rest)))
	switch {
	case !ok:
		return nil
	case isPath && strings.Contains(login, ":"):
		return errors.New("an address with a login must start with https:// or oci://")
	case spillsOver(login), strings.HasPrefix(login, "/") && strings.Contains(login, ":"):
		return errors.New("the URL is not valid; percent-encode /, ? and # in its password, and @ after its host")
	}
	return nil
}

// Redact hides in a message the password and the query of any argument that looks
// like an address. It is for messages that echo an argument which was never read
// as an address, such as a URL given in place of a file.
func Redact(message string, arguments []string) string {
	for _, argument := range arguments {
		login, _ := beforeLastAt(argument)
		if start := schemeInText.FindStringIndex(login); start != nil {
			login = login[start[1]:]
		}
		if _, password, ok := strings.Cut(login, ":"); ok && password != "" {
			message = strings.ReplaceAll(message, ":"+password+"@", ":***@")
			argument = strings.ReplaceAll(argument, ":"+password+"@", ":***@")
		}
		if _, query, _ := strings.Cut(urlInText.FindString(argument), "?"); query != "" {
			message = strings.ReplaceAll(message, "?"+query, "?***")
		}
	}
	return message
}
