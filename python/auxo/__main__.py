from auxo.cli import console

console()
