/* PENDING: not built yet. */
int main(void)
{
    return 2;
}
