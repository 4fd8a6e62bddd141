package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/shlex"
	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/packager/sign"
)

// words is a flag that holds another program's arguments. It is nil until it is given.
type words []string

func (w *words) String() string { return "" }
func (w *words) Type() string   { return "string" }

func (w *words) Set(value string) error {
	split, err := shlex.Split(value)
	if *w == nil {
		*w = words{} // An empty value still counts as given.
	}
	*w = append(*w, split...)
	return err
}

// signFlags verify upstream and sign what is published.
type signFlags struct {
	verify, sign             bool
	keyring, signKeyring     string
	key, passphraseFile      string
	cosignVerify, cosignSign words
}

func (f *signFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.verify, "verify", false, "require upstream's Helm provenance to be signed by a key in --keyring")
	flags.StringVar(&f.keyring, "keyring", "", "OpenPGP keyring `file` (default ~/.gnupg/pubring.gpg)")
	flags.Var(&f.cosignVerify, "cosign-verify", "require 'cosign verify' with these `arguments` to accept upstream")
	flags.BoolVar(&f.sign, "sign", false, "give both charts a Helm provenance, signed with --key")
	flags.StringVar(&f.key, "key", "", "`name` of the signing key: a part of its user ID, or its fingerprint")
	flags.StringVar(&f.signKeyring, "sign-keyring", "", "keyring `file` with the secret key, if it is not --keyring")
	flags.StringVar(&f.passphraseFile, "passphrase-file", "",
		"`file` with the key's passphrase, or - for standard input")
	f.addCosignSign(cmd)
}

func (f *signFlags) addCosignSign(cmd *cobra.Command) {
	cmd.Flags().Var(&f.cosignSign, "cosign-sign",
		"sign each pushed chart by running 'cosign sign' with these `arguments`")
}

func (f *signFlags) keyringPath() string {
	home, _ := os.UserHomeDir() // Without a home, the keyring is reported as missing.
	gnupgHome := cmp.Or(os.Getenv("GNUPGHOME"), filepath.Join(home, ".gnupg"))
	return cmp.Or(f.keyring, filepath.Join(gnupgHome, "pubring.gpg"))
}

// policy returns the checks on upstream.
func (f *signFlags) policy() sign.Policy {
	policy := sign.Policy{Cosign: f.cosignVerify}
	if f.verify {
		policy.Keyring = f.keyringPath()
	}
	return policy
}

// signer unlocks the signing key, if there is one. It refuses flags that would
// silently leave a chart unchecked or unsigned.
func (f *signFlags) signer(app *app) (signer sign.Signer, err error) {
	signer.Cosign = f.cosignSign
	switch {
	case f.sign && f.key == "":
		return signer, usageErrorf("--sign needs --key")
	case !f.sign && (f.key != "" || f.signKeyring != "" || f.passphraseFile != ""):
		return signer, usageErrorf("--key, --sign-keyring and --passphrase-file need --sign")
	case !f.sign && !f.verify && f.keyring != "":
		return signer, usageErrorf("--keyring needs --verify or --sign")
	case !f.sign:
		return signer, nil
	}
	signer.Key, err = sign.LoadKey(cmp.Or(f.signKeyring, f.keyringPath()), f.key, func(user string) ([]byte, error) {
		passphrase, err := f.passphrase(app, user)
		return []byte(passphrase), err
	})
	return signer, err
}

func (f *signFlags) passphrase(app *app, user string) (string, error) {
	switch f.passphraseFile {
	case "":
		if passphrase, ok := os.LookupEnv("HELM_KEY_PASSPHRASE"); ok {
			return passphrase, nil
		}
		return app.ask(fmt.Sprintf("Passphrase of %q", user), "--passphrase-file")
	case "-":
		return readSecret(app.stdin)
	}
	file, err := os.Open(f.passphraseFile)
	if err != nil {
		return "", fmt.Errorf("passphrase: %w", err)
	}
	defer file.Close()
	return readSecret(file)
}
