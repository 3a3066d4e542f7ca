# Values for `make demo`: fewer pods roll out sooner.
web:
  replicas: 2
app:
  replicas: 1
