package render

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"text/template"
	"time"
)

// randomSource replaces the functions that read the clock or real randomness. A result depends on the
// seed and on how many calls its template has made, so upstream and its split draw the same values,
// and another seed shows which output is random. Keys and certificates only look the part, and cost nothing.
type randomSource struct {
	seed, calls int
	// onDraw is called before each result.
	onDraw func()
}

// repeatableFunctions returns the functions that make Helm 4's own engine repeat itself. That engine
// does not say when a template starts, so each call counts as a template's first.
func repeatableFunctions(seed int) template.FuncMap {
	source := &randomSource{seed: seed}
	source.onDraw = func() { source.calls = 0 }
	functions := source.functions()
	maps.Copy(functions, orderedFunctions)
	return functions
}

type certificate struct{ Cert, Key string }

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func (s *randomSource) next() *rand.Rand {
	s.onDraw()
	s.calls++
	return rand.New(rand.NewPCG(uint64(s.seed), uint64(s.calls))) //nolint:gosec // It is meant to repeat.
}

func (s *randomSource) text(alphabet string, size int) string {
	source := s.next()
	out := make([]byte, max(size, 0))
	for i := range out {
		out[i] = alphabet[source.IntN(len(alphabet))]
	}
	return string(out)
}

func (s *randomSource) token() string { return s.text(letters+digits, 64) }

func (s *randomSource) pem(kind string) string {
	return fmt.Sprintf("-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, s.token())
}

func (s *randomSource) functions() template.FuncMap {
	functions := template.FuncMap{
		"now": func() time.Time {
			s.onDraw()
			// Another seed changes every part of the time.
			return time.Date(2026+s.seed, time.Month(1+s.seed), 1+s.seed, s.seed, s.seed, s.seed, 0, time.UTC)
		},
		"uuidv4": func() string {
			r := s.next()
			return fmt.Sprintf("%08x-%04x-4%03x-8%03x-%012x",
				r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<12), r.Int64N(1<<48))
		},
		"randInt": func(low, high int) int { return low + s.next().IntN(high-low) },
		"randBytes": func(size int) string {
			return base64.StdEncoding.EncodeToString([]byte(s.text(letters, size)))
		},
		"shuffle": func(text string) string {
			runes := []rune(text)
			s.next().Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
			return string(runes)
		},
		"genPrivateKey":   func(string) string { return s.pem("PRIVATE KEY") },
		"bcrypt":          func(string) string { return s.token() },
		"htpasswd":        func(user, _ string) string { return user + ":" + s.token() },
		"encryptAES":      func(_, _ string) string { return s.token() },
		"buildCustomCert": func(cert, key string) certificate { return certificate{decode64(cert), decode64(key)} },
	}
	alphabets := map[string]string{
		"randAlpha": letters, "randNumeric": digits, "randAlphaNum": letters + digits, "randAscii": letters + digits,
	}
	for name, alphabet := range alphabets {
		functions[name] = func(size int) string { return s.text(alphabet, size) }
	}
	for _, name := range []string{"genCA", "genSelfSignedCert", "genSignedCert"} {
		functions[name] = func(...any) certificate {
			return certificate{s.pem("CERTIFICATE"), s.pem("RSA PRIVATE KEY")}
		}
		functions[name+"WithKey"] = functions[name]
	}
	return functions
}

func decode64(text string) string {
	data, _ := base64.StdEncoding.DecodeString(text)
	return string(data)
}

// IsRandom tells whether a template function can return something else each time.
func IsRandom(function string) bool {
	_, ok := randomNames[function]
	return ok
}

var randomNames = new(randomSource).functions()
